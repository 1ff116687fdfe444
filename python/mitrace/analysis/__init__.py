"""From a `Capture` to a `Report`. Nothing here touches the kernel or needs root."""
