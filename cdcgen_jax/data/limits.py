"""The largest inputs that are accepted."""

from zipfile import ZipFile

from cdcgen_jax.errors import UserError

MAX_IMAGES = 2_000_000
MAX_CLASSES = 1_000
MAX_IMAGE_PIXELS = 64_000_000
MAX_FILE_BYTES = 512 * 2**20
MAX_ZIP_BYTES = 256 * 2**30
MAX_NPZ_BYTES = 16 * 2**30


def check_image_count(count: int, name: object) -> None:
    if count > MAX_IMAGES:
        raise UserError(f"{name} holds more than {MAX_IMAGES:,} images, which is the limit. Use a subset.")


def check_unpacked_size(archive: ZipFile, limit: int, name: object, remedy: str) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise UserError(f"{name} unpacks to {size:,} bytes; the limit is {limit:,}. {remedy}")
