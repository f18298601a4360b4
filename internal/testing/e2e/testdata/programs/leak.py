"""Loses 10 blocks of 77,777 bytes, and as many in a forked child."""
import ctypes
import os

libc = ctypes.CDLL(None)


def lose() -> None:
    libc.malloc(77777)


def handle_request() -> None:
    lose()


def main() -> None:
    child = os.fork()
    for _ in range(10):
        handle_request()
    if child:
        os.waitpid(child, 0)


main()
