"""Run as a program, it runs the rest of its command line, and prints what that cost after what that printed.

Linux counts a parent's memory in the peak of its child, so the parent must be as small as this.
"""

import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    print(f"\n{time.perf_counter() - started} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}", end="")
    sys.exit(os.waitstatus_to_exitcode(status))
