#pragma once

#pragma GCC visibility push(default)

namespace stretto::algorithms {

/// Calls `register_surgery` for each of Stretto's algorithms that weights may require.
bool register_surgeries();

/// Including this header is enough. The library cannot do it alone, as a static link would drop the
/// call.
inline const bool surgeries_are_registered = register_surgeries();

}  // namespace stretto::algorithms

#pragma GCC visibility pop
