_target_: nmmr.benchmarks.linear.Linear
setting: proxies # or instruments
f: null # the mean first-stage F; null is strong
spare: 0 # columns of Z beyond the first
clusters: null
