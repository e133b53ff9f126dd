"""Import and configure Keras for training. The server must never import this module."""

import os
from typing import Any


def initialize_keras(seed: int) -> Any:
    """Import Keras with the TensorFlow backend, make it deterministic for `seed`, and return the module."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow as tf

    # One thread makes the result independent of the number of cores.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    keras.utils.set_random_seed(seed)
    return keras
