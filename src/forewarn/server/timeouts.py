"""Close connections whose client has stalled. Uvicorn's only timeout is the one between two requests."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

CLIENT_TIMEOUT_S = 20.0
MIN_BYTES_PER_SECOND = 500
_CHECKS_PER_TIMEOUT = 10


class TimeoutProtocol(HttpToolsProtocol):
    """An HTTP protocol with a timeout that elapses only while the server waits for the client.

    The headers must arrive within `timeout_s`. Each `MIN_BYTES_PER_SECOND` bytes of a body that are received
    or sent add one second to the remaining time, up to `timeout_s`, so only a slower transfer times out.
    """

    timeout_s = CLIENT_TIMEOUT_S

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._remaining_budget_s = self.timeout_s
        self._unsent_byte_count = 0
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check_timer.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        self._remaining_budget_s = self.timeout_s
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._record_transfer(len(body))
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._remaining_budget_s = self.timeout_s
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._remaining_budget_s = self.timeout_s
        super().resume_writing()

    def _record_transfer(self, byte_count: int) -> None:
        extended_budget_s = self._remaining_budget_s + byte_count / MIN_BYTES_PER_SECOND
        self._remaining_budget_s = min(extended_budget_s, self.timeout_s)

    def _schedule_check(self) -> None:
        self._check_timer = self.loop.call_later(self.timeout_s / _CHECKS_PER_TIMEOUT, self._check_progress)

    def _check_progress(self) -> None:
        """Update `_remaining_budget_s`, and abort the connection if it is not positive, or schedule the next check.

        Each check subtracts one interval and not the elapsed time, so that a blocked event loop closes no connection.
        """
        unsent_byte_count = self.transport.get_write_buffer_size()
        self._record_transfer(max(self._unsent_byte_count - unsent_byte_count, 0))
        self._unsent_byte_count = unsent_byte_count
        expects_input = self.cycle is None or self.cycle.response_complete or self.cycle.more_body
        if unsent_byte_count or (expects_input and not self.flow.read_paused):
            self._remaining_budget_s -= self.timeout_s / _CHECKS_PER_TIMEOUT
        if self._remaining_budget_s > 0:
            self._schedule_check()
        else:
            # close() would wait for the client to read the rest of the response.
            self.transport.abort()
