# Two simulations whose rows already carry a state, so that no regimes are learned.
monitors:
  - name: folding
    source: {type: file, path: folding.dat}
    # Without a header, columns are called 1, 2, 3 and so on.
    format: {separator: space, header: false}
    fields: {time: none, state: 3, features: [1, 2]}
    baseline: {size: 20000}
    # Anchors let monitors share settings.
    window: &window {size: 2000, step: 100}
    regimes: {lag: 10}            # Transitions are counted between rows ten apart.

  - name: binding
    source: {type: http}
    fields: {key: trajectory, state: state}
    baseline: {size: 20000}
    window: *window
