"""Process monitoring: fault detection, estimation of measures and drift detection from gauges and force curves."""
