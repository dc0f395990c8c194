# TRANSITIONAL
from mirofish_contracts.core.script import UNRECOGNISED
from mirofish_contracts.pipeline.stages import STAGES

__all__ = ["STAGES", "UNRECOGNISED"]
