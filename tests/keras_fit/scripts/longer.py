"""Two fits, of which the first has as many epochs as the argument says."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

x, trained = np.random.rand(4, 2), []
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
model.compile("sgd", "mse")
for epochs in (int(sys.argv[1]), 1):
    callback = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: trained.append(epoch))
    model.fit(x, x, epochs=epochs, callbacks=[callback])
Path("result.json").write_text(json.dumps({"data": x.tolist(), "trained": trained}))
