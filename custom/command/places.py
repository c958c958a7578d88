"""Where the configs and the weights lie: in a checkout, in a wheel and in an exported bundle."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE if (PACKAGE / "configs").is_dir() else PACKAGE.parent
CONFIGS = ROOT / "configs"
BUNDLE_ROOT = str(ROOT if (ROOT / "models").is_dir() else ROOT / "bundle")
