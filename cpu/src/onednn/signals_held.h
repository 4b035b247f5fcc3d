#pragma once

#include <pthread.h>

#include <csignal>

namespace stretto::cpu::onednn {

/// For a scope, signals to this thread wait. oneDNN's kernels for products point the stack pointer
/// at a buffer on the heap, so a signal's handler would overwrite whatever lies below that buffer.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t held;
    sigfillset(&held);
    // A fault cannot wait: if it is blocked, the process dies without its crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&held, fault);
    pthread_sigmask(SIG_BLOCK, &held, &previous_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace stretto::cpu::onednn
