import faulthandler
import os


def succeeds_in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            faulthandler.dump_traceback_later(60, exit=True)
            check()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0
