#pragma once

// Of the headers. The build reads both from here.

/// The release. `version()` gives that of the library.
#define STRETTO_VERSION "0.1.0"
/// The interface for kernel authors, in `stretto::kernels`. It rises when a kernel's arguments or
/// their meaning change.
#define STRETTO_KERNELS_VERSION "2"
