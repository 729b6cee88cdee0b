// Preloaded, it makes every journal look as if it were on Lustre without its option `flock`.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kFirstLockCommand = 36, kLastLockCommand = 38 };  // F_OFD_GETLK to F_OFD_SETLKW

int fcntl(int file, int command, ...) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  char link[64];
  char path[4096] = "";
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);  // NOLINT(clang-analyzer-security.*)
  if (command >= kFirstLockCommand && command <= kLastLockCommand &&
      readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".gpuseat/") != NULL) {
    errno = ENOSYS;
    return -1;
  }
  return (int)syscall(SYS_fcntl, file, command, argument);
}
