"""Forecast a made-up hourly load a day ahead, with 90 % intervals."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter
from sklearn.metrics import root_mean_squared_error as rmse

import fastelm

DAY, WEEK = 24, 168
rng, hours = np.random.default_rng(0), np.arange(40 * WEEK)
weather = lfilter([1], [1, -0.99], rng.normal(0, 0.8, len(hours)))
activity = np.sin(np.pi * (hours % DAY) / DAY) ** 2 * np.where(hours % WEEK < 5 * DAY, 1, 0.6)
load = 60 + (40 + weather) * activity + rng.normal(0, 1, len(hours))

# Each row holds only what is known a day before its target.
t = hours[WEEK + DAY :]
X = np.column_stack([load[t[:, None] - DAY - np.arange(DAY)], load[t - WEEK], t % DAY, t % WEEK])
past, future = t < 32 * WEEK, t >= 32 * WEEK + DAY

model = fastelm.fit(X[past], load[t[past]], random_state=0)  # validates on contiguous blocks
truth, predicted = load[t[future]], model.predict(X[future])
low, high = model.predict_interval(X[future], coverage=0.9)

print(f"RMSE {rmse(truth, predicted):.2f}; same as last week {rmse(truth, X[future, DAY]):.2f}")
print(f"the intervals cover {np.mean((low <= truth) & (truth <= high)):.0%}")
days = np.arange(WEEK) / DAY
plt.fill_between(days, low[:WEEK], high[:WEEK], alpha=0.3, label="90 % interval")
plt.plot(days, predicted[:WEEK], label="forecast")
plt.plot(days, truth[:WEEK], "k.", markersize=3, label="actual")
plt.gca().set(xlabel="day", ylabel="load, MW", title="Day-ahead forecast")
plt.legend()
plt.show()
