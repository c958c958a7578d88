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
from custom.labels import SIDES
from custom.measure.report import FIGURES, Figures, Lesion, Lobe, Report
from custom.report.dicom_seg import SERIES_NUMBER
from custom.report.segments import LATERALITY, Segment

SCHEME = "99LUNGOPACITY"
"""The private scheme for what DICOM has no code for. Its values are named after the keys of `report.json`."""
ML = Code("ml", "UCUM", "milliliter")
UNITS = {"ml": ML, "%": codes.UCUM.Percent}
RESEARCH_USE = "For research use only. Not a medical device, and not a diagnosis."


def make_sr(seg: Dataset, segments: list[Segment], headers: list[Dataset], report: Report) -> sr.Comprehensive3DSR:
    """A Structured Report in the study of `seg`, with its patient."""
    lung = _group(seg, 0, [sr.Measurement(codes.SCT.Volume, report.lung_ml, ML)])
    opacity = _group(
        seg,
        1,
        [
            sr.Measurement(codes.SCT.Volume, report.opacity_ml, ML),
            *_figures(report, without=("lung_ml", "opacity_ml")),
            *_count("lesions", "Number of lesions", len(report.lesions)),
            *_count("severity_score", "CT severity score, 0 to 25", report.severity_score),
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
    parts = []
    for index, segment in enumerate(segments[2:], 2):
        measurements = _measurements(segment, report)
        parts.append(_group(seg, index, measurements, segment.side))
        if isinstance(segment.part, Lesion):  # highdicom takes coordinates only in a group that has no segment
            lps_mm, frame = np.multiply([segment.part.centre_mm], (-1.0, -1.0, 1.0)), seg.FrameOfReferenceUID
            centre = sr.CoordinatesForMeasurement3D("POINT", lps_mm, frame, purpose=codes.DCM.Center)
            measurements[0][0].ContentSequence = [centre]

    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[NAME, seg.SoftwareVersions]), NAME)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[lung, opacity, *parts],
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


def _count(code: str, meaning: str, value: int | None) -> list[sr.Measurement]:
    return [] if value is None else [sr.Measurement(Code(code, SCHEME, meaning), value, codes.UCUM.NoUnits)]


def _group(
    seg: Dataset, index: int, measurements: list[sr.Measurement], side: str | None = None, **more: Any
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
        finding_sites=[sr.FindingSite(codes.SCT.Lung, laterality=LATERALITY[side] if side else None)],
        measurements=measurements,
        **more,
    )


def _measurements(segment: Segment, report: Report) -> list[sr.Measurement]:
    match part := segment.part:
        case Lobe():
            return [*_figures(part), *_count("score", "Score of the lobe, 0 to 5", part.score)]
        case Figures():
            return _figures(part)
        case Lesion():
            return [
                sr.Measurement(codes.SCT.Volume, part.volume_ml, ML),
                sr.Measurement(codes.SCT.LongAxis, part.diameter_mm, codes.UCUM.Millimeter),
                sr.Measurement(codes.DCM.MeanAttenuationCoefficient, float(part.mean_hu), codes.UCUM.HounsfieldUnit),
            ]
    sides = [
        sr.Measurement(
            Code(f"{side}_effusion", SCHEME, f"Effusion on the {side}"), getattr(report, side).effusion_ml, ML
        )
        for side in SIDES
    ]
    return [sr.Measurement(codes.SCT.Volume, report.effusion_ml or 0.0, ML), *sides]
