#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)

namespace stretto {

/// Every failure that Stretto reports. The message names the operation and the values at fault.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong option, recipe or path: the caller can mend it without touching any data.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// The system failed to read or write a file. That says nothing about the file's content, and
/// another attempt may succeed.
class IoError : public Error {
 public:
  using Error::Error;
};

/// An allocation failed, even with the cache emptied. Smaller ones may still succeed.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace stretto

#pragma GCC visibility pop
