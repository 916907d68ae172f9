"""Find a rare fault in made-up pump readings, of which none is unusual by itself."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import PrecisionRecallDisplay, classification_report
from sklearn.model_selection import train_test_split

import fastelm

rng, N = np.random.default_rng(0), 20_000
faulty = rng.random(N) < 0.01
speed, valve = rng.uniform(0.5, 1, (2, N))
flow = speed * valve * np.where(faulty, 0.85, 1)
X = np.column_stack([speed, valve, flow, speed**2 - flow**2 / 2, rng.normal(size=(N, 4))])
X += rng.normal(0, 0.012, X.shape)
labels = np.where(faulty, "fault", "normal")

X, X_test, labels, truth = train_test_split(X, labels, stratify=labels, random_state=0)
classifier = fastelm.fit_classifier(X, labels, class_weight="balanced", random_state=0)

print(classification_report(truth, classifier.predict(X_test), digits=3))
risk = classifier.predict_proba(X_test)[:, list(classifier.classes).index("fault")]
PrecisionRecallDisplay.from_predictions(truth == "fault", risk, name="fastelm")
plt.title("One reading in a hundred is a fault")
plt.show()
