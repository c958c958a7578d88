"""Write a scan in the forms that users bring."""

import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from custom.scans.geometry import axial_view

EMPTY = "PatientBirthDate PatientSex ReferringPhysicianName AccessionNumber Manufacturer PositionReferenceIndicator KVP"


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def ct_slices(scan, **tags):
    """One valid CT image for each index of the scan's last axis. A tag given as `None` is left out."""
    lps = np.diag([-1, -1, 1, 1]) @ scan.affine
    steps_mm = np.linalg.norm(lps[:3, :3], axis=0)
    common = dict.fromkeys(EMPTY.split(), "") | {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Phantom^Chest",
        "PatientID": "PH0001",
        "PatientPosition": "HFS",
        "BodyPartExamined": "CHEST",
        "StudyInstanceUID": "2.25.1001",
        "StudyID": "1",
        "StudyDate": "20200401",
        "StudyTime": "093000",
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 2,
        "AcquisitionNumber": 1,
        "FrameOfReferenceUID": "2.25.1002",
        "ImageOrientationPatient": (lps[:3, :2] / steps_mm[:2]).T.ravel().round(8).tolist(),
        "PixelSpacing": steps_mm[[1, 0]].round(8).tolist(),
        "SliceThickness": round(float(steps_mm[2]), 4),
        "Rows": scan.hu.shape[1],
        "Columns": scan.hu.shape[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    slices = []
    for k in range(scan.hu.shape[2]):
        own = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": k + 1,
            "ImagePositionPatient": (lps @ (0, 0, k, 1))[:3].round(6).tolist(),
            "PixelData": (scan.hu[:, :, k].T + 1024).astype("<u2").tobytes(),
        }
        dataset = item(**{name: value for name, value in (common | own | tags).items() if value is not None})
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        slices.append(dataset)
    return slices


def save(folder, slices, name="{:04d}.dcm"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for k, dataset in enumerate(slices):
        dataset.save_as(folder / name.format(k), enforce_file_format=True)
    return folder


def write_dicom(folder, scan, **tags):
    """A valid CT series in `folder`, which is returned. Another patient needs its own PatientID or StudyInstanceUID."""
    return save(folder, ct_slices(scan, **tags))


def write_nifti(path, array, affine):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, affine), path)
    return path


def write_zip(path, folder):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return path


def assert_same(scan, expected):
    """The same values at the same places in the patient, however the two are stored."""
    (hu, affine), (expected_hu, expected_affine) = (axial_view(one.hu, one.affine) for one in (scan, expected))
    assert hu.dtype == np.int16
    np.testing.assert_array_equal(hu, expected_hu)
    np.testing.assert_allclose(affine, expected_affine, atol=2e-3)
