"""`strategy: keras` where the step is the work: a convnet with BatchNormalization, on arrays."""

from .keras_sides import Side, around, compare, print_speed_up
from .measure import report

COMMON = """
import keras, numpy as np
from keras import layers
STEPS, BATCH = 24, 128 // PART
x = np.random.default_rng(0).random((STEPS * BATCH, 32, 32, 3), dtype="float32")
y = np.arange(len(x), dtype="int32") % 10
LOSS = keras.losses.sparse_categorical_crossentropy
def build():
    stack = [keras.Input(x.shape[1:])]
    for filters in (32, 64, 128):
        stack += [layers.Conv2D(filters, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
        stack.append(layers.MaxPooling2D())
    return keras.Sequential([*stack, layers.Flatten(), layers.Dense(10, "softmax")])
"""
FIT = """
model = build()
model.compile("adam", LOSS)
fit(model, x, y, BATCH)
"""
LOOP = """
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    model, optimizer = build(), keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
def dataset(context):
    rows = tf.data.Dataset.from_tensor_slices((x, y)).shard(context.num_input_pipelines, context.input_pipeline_id)
    return rows.shuffle(len(x)).repeat().batch(context.get_per_replica_batch_size(BATCH)).prefetch(2)
def replica_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.nn.compute_average_loss(LOSS(y, model(x, training=True)))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
step = tf.function(lambda batches: strategy.run(replica_step, next(batches)))
batches = iter(strategy.distribute_datasets_from_function(dataset))
while True:
    take_turn()
    for _ in range(STEPS):
        step(batches)
"""
ON_JAX = 'os.environ["KERAS_BACKEND"] = "jax"\n'
JOIN = """
import jax, json
lead = json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"][0]
jax.distributed.initialize(lead, 2, INDEX, cluster_detection_method="deactivate", coordinator_bind_address=lead)
"""
JIT = """
mesh = jax.sharding.Mesh(jax.devices(), "rows")
by_rows, everywhere = (jax.NamedSharding(mesh, each) for each in (jax.P("rows"), jax.P()))
model, optimizer = build(), keras.optimizers.Adam()
optimizer.build(model.trainable_variables)
def loss(weights, others, x, y):
    outputs, others = model.stateless_call(weights, others, x, training=True)
    return LOSS(y, outputs).mean(), others
@jax.jit(donate_argnums=0, out_shardings=everywhere)
def step(state, x, y):
    gradients, others = jax.grad(loss, has_aux=True)(*state[:2], x, y)
    weights, moments = optimizer.stateless_apply(state[2], gradients, state[0])
    return weights, others, moments
groups = model.trainable_variables, model.non_trainable_variables, optimizer.variables
state = tuple([jax.make_array_from_process_local_data(everywhere, v.numpy()) for v in group] for group in groups)
while True:
    take_turn()
    for rows in np.random.default_rng(0).permutation(len(x)).reshape(STEPS, 2, -1)[:, INDEX]:
        state = step(state, *(jax.make_array_from_process_local_data(by_rows, each[rows]) for each in (x, y)))
    jax.block_until_ready(state)
"""


def on_tensorflow() -> None:
    script = COMMON + FIT
    others = {"inexact": Side(script, 2, "inexact"), "loop": Side(COMMON + LOOP, 2), "one": Side(script, 1, "1")}
    rates = compare(6, "rate", 2, **around(script), **others)
    report("Exact on two workers, against the limit", rates["ours"], rates["limit"], "epochs/s", ">= 0.85")
    report("With exact: false, against a hand-written loop", rates["inexact"], rates["loop"], "epochs/s", ">= 1.0")
    report("One worker, against plain fit", rates["one"], rates["plain"], "epochs/s", ">= 0.98")
    print_speed_up(rates)


def on_jax() -> None:
    by_hand = Side(ON_JAX + JOIN + COMMON + JIT, 2, environment="keras-on-jax")
    rates = compare(3, "rate", 2, **around(ON_JAX + COMMON + FIT, "keras-on-jax"), jit=by_hand)
    report("On JAX, against hand-written jax.jit", rates["ours"], rates["jit"], "epochs/s", ">= 0.95")
    print_speed_up(rates)


def main() -> None:
    on_tensorflow()
    on_jax()
