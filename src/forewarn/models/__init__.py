"""The supervised models, and the protocols that every model and detector implements.

To add a model, write one module with a class that implements `Model`, and list it in `catalog.BUILT_IN_MODELS`.
Another package can add one through the entry-point group `forewarn.models`.
"""

from forewarn.models.base import Detector, Features, Labels, Model, RowWeights, Scores, SearchSpace

__all__ = ["Detector", "Features", "Labels", "Model", "RowWeights", "Scores", "SearchSpace"]
