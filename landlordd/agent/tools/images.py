"""Makes images fit for a model, in a process that can be killed."""

import asyncio
import base64
import hashlib
import re
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools.tool import Image, ToolResult
from landlordd.spec.events import ImageData, ImageRef
from landlordd.spec.paths import show_size
from landlordd.spec.text import one_line

MAX_IMAGE_BYTES = 20 * 2**20
MAX_IMAGES = 8
"""One result may hold this many images."""

_WALL_SECONDS = 60
_WORKERS = ThreadPoolExecutor(4, "images")
"""Each thread waits for one process, so the pool bounds the memory that all of them take."""
_STARTS = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)


class BadImage(Exception):
    """An image cannot be shown. The message gives the cause."""


def is_image(start: bytes) -> bool:
    """Go by the first bytes alone."""
    return bool(_STARTS.match(start))


def check_size(size: int) -> None:
    """Raises BadImage."""
    if size > MAX_IMAGE_BYTES:
        raise BadImage(f"it takes {show_size(size)}, and the limit is {show_size(MAX_IMAGE_BYTES)}")


async def scaled(data: bytes) -> tuple[Image, str]:
    """Return the image and a line that describes it. Raises BadImage."""
    check_size(len(data))
    return await asyncio.wrap_future(_WORKERS.submit(_scale, data))


def _scale(data: bytes) -> tuple[Image, str]:
    command = [sys.executable, "-P", "-m", "landlordd.agent.tools.image_worker"]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=_WALL_SECONDS, start_new_session=True)
    except subprocess.TimeoutExpired:
        raise BadImage("decoding it took too long") from None
    if done.returncode:
        raise BadImage(one_line(done.stdout.decode(errors="replace")) or "decoding it took too long or broke off")
    line, _, content = done.stdout.partition(b"\n")
    kind, *sizes = line.decode().split()
    width, height, *before = map(int, sizes)
    ref = ImageRef(id=hashlib.sha256(content).hexdigest()[:32], width=width, height=height)
    stored = ImageData(media_type=f"image/{kind}", data=base64.b64encode(content).decode())
    return Image(ref, stored), prompts.image_shown((width, height), before)


async def result_of_parts(parts: Iterable[str | bytes], *, is_error: bool = False) -> ToolResult:
    """Bytes stand for an image. One that cannot be shown becomes a line that says why."""
    lines: list[str] = []
    images: list[Image] = []
    tried = 0
    for part in parts:
        if isinstance(part, str):
            lines.append(part)
        elif is_error:  # The Messages API takes only text in an error.
            lines.append(prompts.image_left_out("the call failed"))
        elif (tried := tried + 1) > MAX_IMAGES:
            lines.append(prompts.image_left_out(f"a result may hold {MAX_IMAGES}"))
        else:
            try:
                image, line = await scaled(part)
                images.append(image)
            except BadImage as error:
                line = prompts.image_left_out(str(error))
            lines.append(line)
    return ToolResult("\n".join(lines), is_error, images=tuple(images))
