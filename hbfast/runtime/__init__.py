"""What a fit runs on: threads, ranks and memory. It knows nothing of networks."""
