"""The figures of a report as a DICOM Structured Report (TID 1500) that refers to the Segmentation."""

from typing import Any

import highdicom as hd
import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from custom import NAME
from custom.measure.report import FIGURES, LEFT, RIGHT, Figures, Lesion, Report
from custom.report.dicom_seg import SERIES_NUMBER

SCHEME = "99LUNGOPACITY"
"""The private scheme for what DICOM has no code for. Its values are named after the keys of `report.json`."""
ML = Code("ml", "UCUM", "milliliter")
UNITS = {"ml": ML, "%": codes.UCUM.Percent}
SIDES = {RIGHT: codes.SCT.Right, LEFT: codes.SCT.Left}
LISTED_LESIONS = 5
RESEARCH_USE = "For research use only. Not a medical device, and not a diagnosis."


def make_sr(seg: Dataset, headers: list[Dataset], report: Report) -> sr.Comprehensive3DSR:
    """A Structured Report in the study of `seg`, with its patient."""
    lung = _segment_group(seg, 0, [sr.Measurement(codes.SCT.Volume, report.lung_ml, ML)])
    opacity = _segment_group(
        seg,
        1,
        [
            sr.Measurement(codes.SCT.Volume, report.opacity_ml, ML),
            *_figures(report, without=("lung_ml", "opacity_ml")),
            sr.Measurement(Code("lesions", SCHEME, "Number of lesions"), len(report.lesions), codes.UCUM.NoUnits),
        ],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(Code(key, SCHEME, name), Code(getattr(report, key), SCHEME, getattr(report, key)))
            for key, name in (("grade", "Grade of opacity"), ("ct_score", "CT score (MosMed scale)"))
        ],
    )
    for sentence in RESEARCH_USE, report.grade_reason, *(flag.text for flag in report.flags):
        # The file takes the character set of the study, and only ASCII is in all of them.
        text = sentence.encode("ascii", "replace").decode()
        opacity[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
    sides = [_group(f"{side.capitalize()} lung", side, _figures(getattr(report, side))) for side in SIDES]
    lesions = [
        _lesion_group(number, lesion, seg.FrameOfReferenceUID)
        for number, lesion in enumerate(report.lesions[:LISTED_LESIONS], 1)
    ]

    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[NAME, seg.SoftwareVersions]), NAME)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[lung, opacity, *sides, *lesions],
    )
    return sr.Comprehensive3DSR(
        evidence=[seg, *headers],
        content=content,
        series_instance_uid=hd.UID(),
        series_number=SERIES_NUMBER + 1,
        series_description="Lung opacity measurements (research only)",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=NAME,
        manufacturer_model_name=NAME,
        software_versions=seg.SoftwareVersions,
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name=f"Figures of {NAME}")],
    )


def _figures(part: Figures, without: tuple[str, ...] = ()) -> list[sr.Measurement]:
    return [
        sr.Measurement(Code(shown.code or name, SCHEME, shown.meaning), float(getattr(part, name)), UNITS[shown.unit])
        for name, shown in FIGURES.items()
        if name not in without
    ]


def _segment_group(
    seg: Dataset, index: int, measurements: list[sr.Measurement], **more: Any
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    segment = seg.SegmentSequence[index]
    series = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_series=series
        ),
        finding_category=segment.segmented_property_category,
        finding_type=segment.segmented_property_type,
        finding_sites=[sr.FindingSite(codes.SCT.Lung)],
        measurements=measurements,
        **more,
    )


def _group(
    name: str, side: str, measurements: list[sr.Measurement], **more: Any
) -> sr.MeasurementsAndQualitativeEvaluations:
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), name),
        finding_sites=[sr.FindingSite(codes.SCT.Lung, laterality=SIDES[side])],
        measurements=measurements,
        **more,
    )


def _lesion_group(number: int, lesion: Lesion, frame_of_reference_uid: str) -> sr.MeasurementsAndQualitativeEvaluations:
    centre_lps_mm = np.multiply([lesion.centre_mm], (-1.0, -1.0, 1.0))
    centre = sr.CoordinatesForMeasurement3D("POINT", centre_lps_mm, frame_of_reference_uid, purpose=codes.DCM.Center)
    measurements = [
        sr.Measurement(codes.SCT.Volume, lesion.volume_ml, ML, referenced_coordinates=[centre]),
        sr.Measurement(codes.SCT.LongAxis, lesion.diameter_mm, codes.UCUM.Millimeter),
        sr.Measurement(codes.DCM.MeanAttenuationCoefficient, float(lesion.mean_hu), codes.UCUM.HounsfieldUnit),
    ]
    return _group(f"Lesion {number}", lesion.side, measurements, finding_type=codes.DCM.AbnormalOpacity)
