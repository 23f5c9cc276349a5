_target_: nmmr.benchmarks.ai_chen.AiChen
