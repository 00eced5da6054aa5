"""What the benchmarks race against: the same work, written plainly or on spconv."""
