"""However the values are stored, the same HU come out."""

import numpy as np
import pytest
from pydicom import FileMetaDataset, dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate, generate_frames

from custom.scans.read import read_scan
from custom.scans.scan import Scan
from tests.scans.forms import assert_refused, assert_same, ct_slices, item, multi_frame, restore, save, write_dicom

CODECS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]


def compress(folder, syntax):
    gdcm = pytest.importorskip("gdcm")
    for path in folder.iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
        change.SetInput(reader.GetImage())
        assert change.Change()
        dataset = dcmread(path)
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        # Only the pixels are taken, since GDCM rewrites the geometry and the rescale.
        dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = dcmread(path)["PixelData"], syntax
        dataset.save_as(path)
    return folder


def signed(slices, **tags):
    return [restore(one, lambda hu: hu, "<i2", RescaleIntercept=0, **tags) for one in slices]


@pytest.mark.parametrize("syntax", CODECS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("kind", ["unsigned", "signed", "12 bits", "12 bits signed", "MONOCHROME1"])
def test_compressed(tmp_path, chest, syntax, kind, capfd):
    tags = {"BitsStored": 12, "HighBit": 11} if "12" in kind else {}
    tags |= {"PhotometricInterpretation": kind} if kind == "MONOCHROME1" else {}
    slices = signed(ct_slices(chest, **tags)) if "signed" in kind.split() else ct_slices(chest, **tags)
    folder = compress(save(tmp_path / "plain", slices), syntax)
    capfd.readouterr()
    assert_same(read_scan(folder.rename(tmp_path / "Müller 肺")), chest)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fragments", [1, 3])
def test_compressed_frames(tmp_path, chest, fragments):
    folder = compress(write_dicom(tmp_path / "single", chest), uid.JPEGLosslessSV1)
    frames = [next(generate_frames(dcmread(path).PixelData)) for path in sorted(folder.iterdir())]
    dataset = multi_frame(ct_slices(chest))
    dataset.PixelData = encapsulate(frames, fragments, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    assert_same(read_scan(save(tmp_path / "multi", [dataset])), chest)


@pytest.mark.parametrize("syntax", [None, *CODECS])
def test_a_file_cut_short_is_named(tmp_path, chest, syntax):
    write_dicom(tmp_path, chest)
    if syntax:
        compress(tmp_path, syntax)
    path = tmp_path / "0010.dcm"
    path.write_bytes(path.read_bytes()[:-500])
    assert_refused(tmp_path, "0010.dcm is cut short")


@pytest.mark.parametrize("syntax", CODECS[:3], ids=lambda syntax: syntax.keyword)
def test_a_matrix_that_the_compressed_pixels_do_not_fit(tmp_path, chest, syntax):
    for path in compress(write_dicom(tmp_path, chest), syntax).iterdir():
        dataset = dcmread(path)
        dataset.Rows -= 6
        dataset.save_as(path)
    assert_refused(tmp_path, "damaged")


def test_one_slice_with_wrong_values(tmp_path, chest):
    slices = ct_slices(chest)
    slices[9].RescaleIntercept = 0
    assert_refused(save(tmp_path, slices), "0009.dcm is unlike its neighbours")


def test_unknown_compression(tmp_path, chest):
    slices = ct_slices(chest, PixelData=encapsulate([bytes(8)]))
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    assert_refused(save(tmp_path, slices), "compression")


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_uncompressed_syntaxes(tmp_path, chest, syntax):
    for k, dataset in enumerate(ct_slices(chest)):
        restore(dataset, lambda hu: hu + 1024, "<u2" if syntax.is_little_endian else ">u2")
        dataset.file_meta.TransferSyntaxUID = syntax
        dcmwrite(tmp_path / f"IM{k}", dataset, enforce_file_format=True)
    assert_same(read_scan(tmp_path), chest)


@pytest.mark.parametrize("implicit", [True, False])
def test_no_preamble_or_meta_header(tmp_path, chest, implicit):
    for k, dataset in enumerate(ct_slices(chest)):
        dataset.file_meta = FileMetaDataset()
        dcmwrite(tmp_path / f"IM{k}", dataset, implicit_vr=implicit, little_endian=True)
    assert_same(read_scan(tmp_path), chest)


STORED = {
    "junk high bits": lambda one, k: restore(one, lambda hu: hu + 1024 | 0xA000, BitsStored=12, HighBit=11),
    "signed 12 bits": lambda one, k: restore(one, lambda hu: hu & 0xFFF, "<i2", BitsStored=12, RescaleIntercept=0),
    "own rescale": lambda one, k: restore(one, lambda hu: 2 * (hu + k), "<i2", RescaleSlope=0.5, RescaleIntercept=-k),
    "MONOCHROME1": lambda one, k: restore(one, lambda hu: hu + 1024, PhotometricInterpretation="MONOCHROME1"),
    "32 bits": lambda one, k: restore(one, lambda hu: hu + 1024, "<u4", BitsAllocated=32, BitsStored=32, HighBit=31),
    "no rescale": lambda one, k: restore(one, lambda hu: hu, "<i2", RescaleSlope=None, RescaleIntercept=None),
}


@pytest.mark.parametrize("form", STORED)
def test_stored_values(tmp_path, chest, form):
    slices = [STORED[form](one, k) for k, one in enumerate(ct_slices(chest, HighBit=11 if "12" in form else 15))]
    assert_same(read_scan(save(tmp_path, slices)), chest)


def test_modality_table(tmp_path, chest):
    table = item()
    table.add_new("LUTDescriptor", "US", [4096, 100, 16])
    table.add_new("LUTData", "OW", np.arange(-1024, 3072).astype("<i2").tobytes())
    slices = ct_slices(chest, RescaleSlope=None, RescaleIntercept=None, ModalityLUTSequence=[table])
    assert_same(read_scan(save(tmp_path, [restore(one, lambda hu: hu + 1124) for one in slices])), chest)


@pytest.mark.parametrize("padding_hu", [-3024, 45, 3071])
def test_padding_becomes_air_and_tissue_of_its_value_stays(tmp_path, chest, padding_hu):
    hu = chest.hu.copy()
    hu[:2] = padding_hu
    slices = [restore(one, lambda hu: (hu + 1024).astype("i2"), "<i2") for one in ct_slices(Scan(hu, chest.affine))]
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", (padding_hu + 1024) % 2**16)
    hu[:2] = -1024
    assert_same(read_scan(save(tmp_path, slices)), Scan(hu, chest.affine))


def test_stored_values_without_their_intercept(tmp_path, chest):
    assert_refused(write_dicom(tmp_path, chest, RescaleIntercept=None), "intercept")


@pytest.mark.parametrize("sop_class", [uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage])
def test_frames_with_their_own_rescale(tmp_path, chest, sop_class):
    slices = [STORED["own rescale"](one, k) for k, one in enumerate(ct_slices(chest))]
    scan = read_scan(save(tmp_path, [multi_frame(slices[::-1], sop_class)]) / "0000.dcm")
    assert_same(scan, chest)
    assert [source.frame for source in scan.sources] == list(range(len(slices), 0, -1))
    assert "PixelData" not in scan.sources[0].header
