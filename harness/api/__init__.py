"""Private. The workings of `harness.check` and `harness.assert_same`, in the caller's process."""
