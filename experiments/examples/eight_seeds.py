"""Train eight seeds at once with `jax.vmap`, and compare their losses.

python experiments/examples/eight_seeds.py DOCUMENTS TOPICS
"""

import sys
from functools import partial

import jax
import numpy as np

import scholar_jax as sj

dataset = sj.make_dataset(sys.argv[1])
model = sj.make_model(dataset, num_topics=int(sys.argv[2]))
optimizer = sj.make_optimizer(model, dataset)

keys = jax.vmap(jax.random.key)(np.arange(8))
states = jax.vmap(lambda key: sj.make_train_state(model, dataset, key, optimizer=optimizer)[0])(keys)
train_step = jax.jit(jax.vmap(partial(sj.step, model, optimizer), in_axes=(0, None)))  # the seeds share each batch

history = []
for batch in sj.iterate_batches(model, dataset):
    states, terms = train_step(states, batch)
    history.append(terms)

losses = np.sum(history[-len(history) // 10 :], axis=1).mean(axis=0)
print("Mean loss over the last tenth of training, by seed:", losses.round(2))
best_variables = jax.tree.map(lambda leaf: leaf[losses.argmin()], states.variables)
estimator = sj.Scholar.from_variables(model, best_variables, dataset)
print(estimator.topics(5)[["topic", "share", "words"]])
