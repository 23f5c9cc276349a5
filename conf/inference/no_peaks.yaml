# The search for terms tries no narrow peak, and no product of a term with a covariate.
defaults: [default, _self_]
dictionary: {terms: {peak_widths: [], generations: 0}}
