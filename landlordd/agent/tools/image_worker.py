"""The process that scales one image down. Images are hostile, so no other process decodes one.

It reads the image from stdin. It prints its format, width, height and former size on one line, followed by the new
image, or else exits with status 1 and prints the cause.
"""

import contextlib
import io
import math
import resource
import sys
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

MEMORY_BYTES = 768 * 2**20
CPU_SECONDS = 10
MAX_PIXELS = 50_000_000
SCALED_EDGE = 1568
SCALED_PIXELS = 1_150_000
_MAX_PNG_BYTES = 500_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")


def scaled(data: bytes) -> bytes:
    """The image is always encoded anew, so that a model API and a browser get only what Pillow wrote."""
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    (width, height), is_photo = image.size, image.format in ("JPEG", "MPO")
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width:,} by {height:,} pixels, and the limit is {MAX_PIXELS:,} in all")
    factor = min(1, SCALED_EDGE / max(width, height), math.sqrt(SCALED_PIXELS / (width * height)))
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 256).convert("L")
    if image.mode not in ("RGB", "RGBA", "L") or image.has_transparency_data:
        image = image.convert("RGBA")
    image.thumbnail((max(1, int(width * factor)), max(1, int(height * factor))))
    image = ImageOps.exif_transpose(image).convert("RGBA")
    # What shows through a transparent image differs from one model API to the next.
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    kind, encoded = "png", b"" if is_photo else _encoded(flat, "png")
    if is_photo or len(encoded) > _MAX_PNG_BYTES:
        kind, encoded = "jpeg", _encoded(flat, "jpeg")
    return f"{kind} {flat.width} {flat.height} {width} {height}\n".encode() + encoded


def _encoded(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=80)
    return file.getvalue()


def main() -> None:
    for limit, value in [(resource.RLIMIT_AS, MEMORY_BYTES), (resource.RLIMIT_CPU, CPU_SECONDS)]:
        with contextlib.suppress(ValueError):  # macOS has no limit on memory, and a lower one may be set already.
            resource.setrlimit(limit, (value, value))
    warnings.simplefilter("ignore")
    Image.MAX_IMAGE_PIXELS = None
    try:
        sys.stdout.buffer.write(scaled(sys.stdin.buffer.read()))
        return
    except UnidentifiedImageError:
        cause = f"it is damaged, or is none of {', '.join(_FORMATS)}"
    except MemoryError:
        cause = f"decoding it takes more than {MEMORY_BYTES // 2**20} MiB"
    except ValueError as error:
        cause = str(error)
    except Exception as error:
        cause = f"it is damaged ({error})"
    print(cause)
    sys.exit(1)


if __name__ == "__main__":
    main()
