"""Decode DICOM frames to HU.

GDCM, inside SimpleITK, only ever sees a frame's compressed bytes under a bare header. So it cannot apply one
frame's rescale to all, invert MONOCHROME1 or print anything about the patient, and frames decode in parallel.
"""

import os
import struct
from functools import lru_cache
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from scipy import ndimage

from custom.errors import InputError
from custom.scans.frames import Frame, Image
from custom.scans.hounsfield import AIR_HU, to_hu
from custom.scans.tags import number, numbers, value

PIXEL_DATA, PIXEL_DATA_BIG_ENDIAN, ITEM = b"\xe0\x7f\x10\x00", b"\x7f\xe0\x00\x10", b"\xfe\xff\x00\xe0"
UNDEFINED_LENGTH, SEQUENCE_END = b"\xff" * 4, b"\xfe\xff\xdd\xe0\0\0\0\0"
JPEG_STARTS, JPEG_END = (b"\xff\xd8\xff", b"\xff\x4f\xff"), b"\xff\xd9"
DECODED = {uid.RLELossless, *(f"1.2.840.10008.1.2.4.{n}" for n in (51, 57, 70, 80, 81, 90, 91, 201, 202, 203))}


def read_hu(frame: Frame) -> np.ndarray:
    """One slice as int16 HU, indexed by row and column."""
    try:
        stored = _stored(frame)
        hu = to_hu(_rescaled(stored, frame.tags))
    except OSError as error:
        raise InputError(
            f"Cannot decode {frame.image.shown.name}: {error.strerror}. Mend that and run again."
        ) from None
    except ValueError, IndexError, AttributeError, TypeError, RuntimeError, struct.error:
        raise InputError(
            f"The file {frame.image.shown.name} is cut short or damaged. Copy or export it again."
        ) from None
    _clear_padding(hu, stored, frame.tags)
    return hu


def _stored(frame: Frame) -> np.ndarray:
    image, (frames, rows, columns) = frame.image, frame.image.shape
    allocated = int(number(frame.tags, "BitsAllocated", 16))
    bits = min(int(number(frame.tags, "BitsStored", 0)) or allocated, allocated)
    signed = int(number(frame.tags, "PixelRepresentation", 0))
    dtype, size = np.dtype(f"<{'ui'[signed]}{allocated // 8}"), rows * columns * allocated // 8
    if image.syntax == uid.DeflatedExplicitVRLittleEndian:
        stored: np.ndarray = np.frombuffer(_inflated(image), dtype, rows * columns, frame.index * size)
    else:
        with image.path.open("rb") as file:
            tag, length = _seek_pixels(file, image)
            if length == UNDEFINED_LENGTH:
                stored = _decode(_compressed(file, frame), image.syntax, rows, columns, allocated, bits, signed)
            # Writers pad to a block. Much more than the matrix holds means that the matrix is wrong.
            elif (
                0
                <= int.from_bytes(length, "little" if tag == PIXEL_DATA else "big") - frames * size
                < frames * size / 16
            ):
                file.seek(frame.index * size, os.SEEK_CUR)
                stored = np.frombuffer(file.read(size), dtype if tag == PIXEL_DATA else dtype.newbyteorder())
            else:
                raise ValueError("the pixel data does not fit the matrix")
    stored = stored.astype(dtype, copy=False).reshape(rows, columns)
    if bits < allocated:  # the other bits may hold overlays or junk
        high_bit = min(max(int(number(frame.tags, "HighBit", 0)), bits - 1), allocated - 1)
        high_bit = bits - 1 if image.syntax in DECODED else high_bit
        stored = (stored << (allocated - 1 - high_bit)) >> (allocated - bits)
    return stored


@lru_cache(maxsize=1)
def _inflated(image: Image) -> bytes:
    with image.path.open("rb") as file:
        return dcmread(file, force=True).PixelData


def _seek_pixels(file: BinaryIO, image: Image) -> tuple[bytes, bytes]:
    """Move to the first byte of the pixel data; give its tag and its length as they are written."""
    file.seek(image.pixels_at)
    tag, length = file.read(4), file.read(4)
    if tag not in (PIXEL_DATA, PIXEL_DATA_BIG_ENDIAN):
        raise ValueError("no pixel data")
    return tag, file.read(4) if length in (b"OW\0\0", b"OB\0\0", b"UN\0\0") else length


def _compressed(file: BinaryIO, frame: Frame) -> bytes:
    parts = []
    for start, size in _fragments(frame.image)[frame.index]:
        file.seek(start)
        parts.append(file.read(size))
        if len(parts[-1]) < size:
            raise ValueError("cut short")
    return b"".join(parts)


@lru_cache(maxsize=4)
def _fragments(image: Image) -> list[list[tuple[int, int]]]:
    """Where each frame's compressed bytes lie in the file, as starts and sizes."""
    items = []
    with image.path.open("rb") as file:
        _seek_pixels(file, image)
        while file.read(4) == ITEM:
            (size,), start = struct.unpack("<I", file.read(4)), file.tell()
            items.append((start, size, file.read(3) in JPEG_STARTS))
            file.seek(start + size)
    frames: list[list[tuple[int, int]]] = []
    for start, size, opens_frame in items[1:]:  # the first item is the table of offsets, often empty
        if not frames or len(items) - 1 == image.shape[0] or (opens_frame and image.shape[0] > 1):
            frames.append([])
        frames[-1].append((start, size))
    if len(frames) != image.shape[0]:
        raise ValueError("frames are missing")
    return frames


def _decode(data: bytes, syntax: str, rows: int, columns: int, *depth: int) -> np.ndarray:
    import SimpleITK as sitk  # only compressed scans pay for the import

    if syntax not in DECODED:
        raise InputError("The slices use a kind of compression that is not read. Export them uncompressed.")
    # GDCM trusts the header's matrix, even where the stream states another (as JPEG or as JPEG 2000 writes it).
    matrices = struct.pack(">HHB", rows, columns, 1), struct.pack(">II", columns, rows)
    if syntax != uid.RLELossless and not (
        JPEG_END in data.rstrip(b"\0\xff")[-16:] and any(one in data[:4096] for one in matrices)
    ):
        raise ValueError("cut short, or of another size")
    handle, name = mkstemp(".dcm")
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(
                [_bare_header(syntax, rows, columns, *depth), encapsulate([data], has_bot=False), SEQUENCE_END]
            )
        reader = sitk.ImageFileReader()
        reader.SetImageIO("GDCMImageIO")
        reader.SetFileName(name)
        return sitk.GetArrayFromImage(reader.Execute())
    finally:
        Path(name).unlink()


@lru_cache(maxsize=8)
def _bare_header(syntax: str, rows: int, columns: int, allocated: int, bits: int, signed: int) -> bytes:
    tags = Dataset()
    tags.TransferSyntaxUID = syntax
    tags.MediaStorageSOPClassUID = tags.SOPClassUID = uid.SecondaryCaptureImageStorage
    tags.MediaStorageSOPInstanceUID = tags.SOPInstanceUID = "2.25.1"
    tags.SamplesPerPixel, tags.PhotometricInterpretation, tags.Rows, tags.Columns = 1, "MONOCHROME2", rows, columns
    tags.BitsAllocated, tags.BitsStored, tags.HighBit, tags.PixelRepresentation = allocated, bits, bits - 1, signed
    file = DicomBytesIO()
    file.is_little_endian, file.is_implicit_VR = True, False
    write_dataset(file, tags)
    return bytes(128) + b"DICM" + file.getvalue() + PIXEL_DATA + b"OB\0\0" + UNDEFINED_LENGTH


def _rescaled(stored: np.ndarray, tags: Dataset) -> np.ndarray:
    """Without a rescale the stored values stand, and the check for HU decides."""
    if tables := value(tags, "ModalityLUTSequence"):
        first, data = tables[0].LUTDescriptor[1], tables[0].LUTData
        table = np.frombuffer(data, "<u2") if isinstance(data, bytes) else np.array(data).astype(np.uint16)
        return table.view(np.int16).take(stored.astype(np.int32) - first, mode="clip")
    slope, intercept = number(tags, "RescaleSlope", 1), number(tags, "RescaleIntercept", 0)
    fits_int16 = abs(intercept) + max(int(stored.max()), -int(stored.min())) < 2**15
    if slope == 1 and intercept == int(intercept) and fits_int16:  # nearly every scan, and several times faster
        return np.add(stored, np.int16(intercept), dtype=np.int16, casting="unsafe")
    return stored * np.float32(slope) + np.float32(intercept)


def _clear_padding(hu: np.ndarray, stored: np.ndarray, tags: Dataset) -> None:
    """Padding becomes air. Tissue can have the padding's value too, so only what reaches a corner counts."""
    corners = ([0, 0, -1, -1], [0, -1, 0, -1])
    if hu[corners].max() < -900 or (padding := numbers(tags, "PixelPaddingValue", 1)) is None:
        return
    # The tag is often written as unsigned beside signed pixels, or the other way round.
    limits = np.array([padding[0], number(tags, "PixelPaddingRangeLimit", padding[0])], int).astype(stored.dtype)
    regions, _ = ndimage.label((stored >= limits.min()) & (stored <= limits.max()))
    hu[np.isin(regions, regions[corners]) & (regions > 0)] = AIR_HU
