"""Streams one request's body to the disk."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from traceanalyzer import units
from traceanalyzer.printable import printable
from traceanalyzer.review.server.desk import Desk, State
from traceanalyzer.review.server.refusal import BROKE_OFF, Refusal
from traceanalyzer.review.store import remove

_RESERVE_BYTES = 2**27  # of the disk, for the reports and the catalogue
_BLOCK_BYTES = 2**20
_STALL_S = 120  # a sender that has gone quiet gives up its place in the queue
_MAX_NAME_LENGTH = 200
_DISK_FULL = "The server's disk has no room for this file. Delete some uploads, or tell its operator."


async def receive_upload(request: Request, desk: Desk, max_bytes: int) -> State:
    """The page chooses the id itself, so that a file has one row from its first byte, however often it is sent."""
    if not re.fullmatch("[0-9a-f]{16}", upload_id := request.query_params.get("id") or secrets.token_hex(8)):
        raise Refusal(400, "An id must be 16 hexadecimal digits, in lower case.")
    name = shown_name(request) or "upload"
    with desk.arrival(upload_id, name):
        return await _receive(request, desk, max_bytes, upload_id, name)


def shown_name(request: Request) -> str:
    """The parameter `name`, without folders or control codes. It may be empty."""
    name = request.query_params.get("name", "").replace("\\", "/").rpartition("/")[2]
    return printable(name[-_MAX_NAME_LENGTH:]).strip()


async def _receive(request: Request, desk: Desk, max_bytes: int, upload_id: str, name: str) -> State:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise Refusal(415, "Send the file itself as the body, not a form: curl -X POST -T FILE")
    staged, declared_bytes = desk.store.new_staging_path(), _declared_bytes(request)
    try:
        _check_size(declared_bytes, max_bytes)
        _check_room(staged.parent, declared_bytes)
        desk.take_place_in_queue(upload_id)
        content = await _save(request, staged, max_bytes)
        return await run_in_threadpool(desk.accept, upload_id, name, staged, content)
    except asyncio.CancelledError as error:  # the server is stopping, and would log this as a fault
        raise Refusal(408, BROKE_OFF) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Refusal(507, _DISK_FULL) from error
        raise
    finally:
        remove(staged)


async def _save(request: Request, path: Path, max_bytes: int) -> str:
    digest, size_bytes = hashlib.sha256(), 0

    def write(file: BinaryIO, block: bytes) -> None:
        _check_room(path.parent, len(block))
        file.write(block)
        digest.update(block)

    with path.open("xb") as file:
        async for block in _blocks(request):
            _check_size(size_bytes := size_bytes + len(block), max_bytes)
            await run_in_threadpool(write, file, block)
        if not size_bytes:
            raise Refusal(400, "The file is empty. Check that the profiler finished.")
        file.flush()
        await run_in_threadpool(os.fsync, file.fileno())
    return digest.hexdigest()


async def _blocks(request: Request) -> AsyncIterator[bytes]:
    chunks, block = request.stream(), bytearray()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _STALL_S):
            block += chunk
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except (ClientDisconnect, TimeoutError) as error:
        raise Refusal(408, BROKE_OFF) from error
    yield bytes(block)


def _check_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        hint = "Compress it (gz, zst, zip), or record a shorter run."
        raise Refusal(413, f"The file is larger than the limit of {units.size(max_bytes)}. {hint}")


def _check_room(folder: Path, size_bytes: int) -> None:
    if shutil.disk_usage(folder).free < size_bytes + _RESERVE_BYTES:
        raise Refusal(507, _DISK_FULL)


def _declared_bytes(request: Request) -> int:
    """A browser sends all of a body before it reads the answer, so of a file over the limit it sends only the size."""
    sizes = request.headers.get("content-length", ""), request.query_params.get("size_bytes", "")
    return max((int(size) for size in sizes if re.fullmatch("[0-9]{1,20}", size)), default=0)
