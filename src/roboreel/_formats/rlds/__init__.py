"""RLDS datasets as TFDS stores them, read without TensorFlow. It needs only `roboreel.formats`."""
