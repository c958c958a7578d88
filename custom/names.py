"""The files of a case's result. The readers need their names too, to pass over them."""

MASK, REPORT = "mask.nii.gz", "report.json"
PAGE, THUMBNAIL = "report.html", "thumbnail.jpg"
SEG, SR = "seg.dcm", "sr.dcm"
