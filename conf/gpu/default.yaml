# When accelerator=auto takes a GPU for a table. docs/results.md has the times behind these.
_target_: nmmr.devices.Payoff
lone_rows: 100000 # for one fit
replicates: 10 # for a stack of at least this many,
stacked_rows: 1000 # each with this many rows
