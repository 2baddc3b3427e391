"""A stand-in for the kubelet, which runs pods as processes inside a cluster's sandbox."""
