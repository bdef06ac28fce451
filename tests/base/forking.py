import os
import signal


def succeeds_in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            signal.alarm(120)  # It ends a child that hangs.
            check()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0
