"""From the tensor IR to the kernel IR. `pipeline` lists the steps."""
