"""A Keras model's input names or shapes changed, which breaks converters such as TVM's.

torchbisect keras_inputs.py --package tensorflow-cpu --from 2.15 --to 2.16
"""

import keras

model = keras.applications.MobileNet(weights=None)  # EDIT: your model

# Converters take a table like this one, and look each input layer up in it by name.
inputs = [layer for layer in model.layers if isinstance(layer, keras.layers.InputLayer)]
print({layer.name: tuple(layer.output.shape) for layer in inputs})
