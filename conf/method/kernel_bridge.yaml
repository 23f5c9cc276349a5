_target_: nmmr.methods.kernel_bridge.KernelBridge
debias: true
