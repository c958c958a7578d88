"""NIfTI-1 and NIfTI-2, as one file or as a .hdr and .img pair."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from nibabel import Nifti1Header, Nifti2Header, orientations
from nibabel.spatialimages import HeaderDataError

from custom.errors import InputError
from custom.scans.files import Source
from custom.scans.geometry import spacing_mm, voxel_ml
from custom.scans.hounsfield import SLAB_VOXELS, to_hu
from custom.scans.limits import check_voxels

MM_PER_UNIT = {1: 1000.0, 3: 0.001}
CONVERT_AGAIN = "Give the DICOM files, or convert them again with dcm2niix."


def read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The 3D array as it is stored, scaled if the header says so, and its affine in RAS millimetres."""
    return read_volume(Path(path), as_hu=False)


def read_volume(path: Source, as_hu: bool, pair: Source | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Slab by slab, so that a float scan never lies in memory beside its int16 copy.

    `pair` is the .img of a .hdr, where it does not lie beside it.
    """
    try:
        header = _header(path)
        shape, affine, stored = _shape(header), _affine(header), header.get_data_dtype()
        if stored.kind not in "iuf":
            raise InputError(f"The NIfTI file holds colours or complex numbers, not CT values. {CONVERT_AGAIN}")
        slope, intercept = header.get_slope_inter()
        scaled = slope is not None and (slope, intercept) != (1, 0)
        single = header["magic"].item().startswith(b"n+")
        values = np.empty(math.prod(shape), np.int16 if as_hu else np.float32 if scaled else stored.newbyteorder("="))
        with _open(path if single else pair or Path(str(path)).with_name(image_of_pair(path.name))) as file:
            file.seek(header.get_data_offset() or (header.single_vox_offset if single else 0))
            for start in range(0, values.size, SLAB_VOXELS):
                part = values[start : start + SLAB_VOXELS]
                slab = np.frombuffer(file.read(part.size * stored.itemsize), stored, part.size)
                slab = slab * np.float64(slope) + intercept if scaled else slab
                part[:] = to_hu(slab) if as_hu else slab
            file.read(1)  # gzip tests its checksum only on reaching the end
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot open {Path(error.filename).name}: {error.strerror}. Check the path.") from None
    except OSError, EOFError, KeyError, ValueError, zlib.error, HeaderDataError:
        raise InputError("The NIfTI file is cut short or damaged. Copy or download it again.") from None
    return values.reshape(shape, order="F"), affine


def image_of_pair(name: str) -> str:
    """The name of the .img file that belongs to a .hdr file; any other name is kept."""
    return re.sub(r"(?i)\.hdr(?=(\.gz)?$)", lambda found: ".IMG" if found[0].isupper() else ".img", name)


@contextmanager
def _open(path: Source) -> Iterator[BufferedIOBase]:
    """Browsers unpack downloads and keep the name, so the first bytes tell whether a file is compressed."""
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(3)[:3] == b"\x1f\x8b\x08" else file


def _header(path: Source) -> Nifti1Header:
    with _open(path) as file:
        block = file.read(Nifti2Header.sizeof_hdr)
    # nibabel's own check would turn a spacing of zero into 1 mm.
    if block[344:348] in (b"n+1\0", b"ni1\0"):
        return Nifti1Header(block[: Nifti1Header.sizeof_hdr], check=False)
    if block[4:8] in (b"n+2\0", b"ni2\0") and len(block) == Nifti2Header.sizeof_hdr:
        return Nifti2Header(block, check=False)
    if image_of_pair(path.name) != path.name:
        raise InputError(
            f"The file is not NIfTI: the older Analyze format does not tell left from right. {CONVERT_AGAIN}"
        )
    raise InputError("The file has a NIfTI name but no NIfTI header. Copy or download it again.")


def _shape(header: Nifti1Header) -> tuple[int, ...]:
    shape = (*map(int, header.get_data_shape()), 1, 1)
    if min(shape) < 1:
        raise InputError(f"The NIfTI file holds no voxels. {CONVERT_AGAIN}")
    if (volumes := math.prod(shape[3:])) > 1:
        raise InputError(f"The NIfTI file is 4D, with {volumes} volumes. Save the one to read as a 3D file.")
    check_voxels(shape[:3])
    return shape[:3]


def _affine(header: Nifti1Header) -> np.ndarray:
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    if 1 < (length := np.linalg.norm([header[f"quatern_{part}"] for part in "bcd"])) < 1.01:  # rounded past a unit
        for part in "bcd":
            header[f"quatern_{part}"] /= length
    forms = [form for form, _ in (header.get_sform(coded=True), header.get_qform(coded=True)) if form is not None]
    forms = [form for form in forms if np.isfinite(form).all() and voxel_ml(form) > 0]
    if not forms:
        raise InputError(f"The NIfTI file has no valid qform or sform, so its orientation is unknown. {CONVERT_AGAIN}")
    affine, other = forms[0], forms[-1]
    if (orientations.io_orientation(affine) != orientations.io_orientation(other)).any():
        raise InputError(f"The NIfTI file's qform and sform disagree about its orientation. {CONVERT_AGAIN}")
    # A qform cannot hold a shear: converters keep either the spacings or the voxel's volume.
    same_spacing = np.allclose(spacing_mm(affine), spacing_mm(other), rtol=0.02, atol=0)
    if not same_spacing and not math.isclose(voxel_ml(affine), voxel_ml(other), rel_tol=0.02):
        raise InputError(f"The NIfTI file's qform and sform disagree about its voxel spacing. {CONVERT_AGAIN}")
    # Some writers leave a wrong unit beside millimetres, and no CT has pixels a thousand times off.
    scale = MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    if 0.02 < scale * spacing_mm(affine).min() < 20:
        affine[:3] *= scale
    return affine
