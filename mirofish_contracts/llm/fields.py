# TRANSITIONAL
from mirofish_contracts.pipeline.stages import fields_in

__all__ = ["fields_in"]
