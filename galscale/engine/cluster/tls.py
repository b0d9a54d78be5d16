"""Importing this keeps one broken TLS connection from breaking the others of its process.

Python 3.13 leaves a failed write's error in OpenSSL's queue, where the next read on any connection
finds it. So a lost worker would cut the scheduler off from healthy workers, or from the driver.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _close_and_forget_errors(stream: SSLIOStream) -> None:
    with suppress(ssl.SSLError):
        _SPARE.set_ciphers("none")  # Python has no call to empty the queue, but this refusal does
    IOStream.close_fd(stream)


SSLIOStream.close_fd = _close_and_forget_errors  # type: ignore[assignment, method-assign]
