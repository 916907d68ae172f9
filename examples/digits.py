"""Classify handwritten digits, and see which ones are confused."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay, classification_report
from sklearn.model_selection import train_test_split

from fastelm import ELMClassifier

X, X_test, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
predicted = ELMClassifier(random_state=0).fit(X, labels).predict(X_test)

print(classification_report(truth, predicted, digits=3))
ConfusionMatrixDisplay.from_predictions(truth, predicted, cmap="Blues", colorbar=False)
plt.title(f"Digits: {(predicted == truth).mean():.1%} right")
plt.show()
