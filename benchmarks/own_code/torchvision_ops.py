"""An op file for torchvision: stridediff run --op-file benchmarks/own_code/torchvision_ops.py"""

import torch
from torchvision import ops

torch.manual_seed(0)
corners = torch.rand(6, 2) * 5
boxes = torch.cat([corners, corners + 1 + torch.rand(6, 2) * 4], 1)
rois = torch.cat([torch.tensor([[0.0], [1], [0], [1], [1], [0]]), boxes], 1)
image = torch.randn(2, 8, 10, 11, requires_grad=True)
offsets, weight = torch.randn(2, 18, 8, 9), torch.randn(5, 8, 3, 3)

SAMPLES = [
    (ops.nms, (boxes, torch.rand(6), 0.3), {}),
    (ops.roi_align, (image, rois, (3, 3)), {}),
    (ops.roi_pool, (image, rois, (3, 3)), {}),
    (ops.ps_roi_align, (image, rois, (2, 2)), {}),
    (ops.ps_roi_pool, (image, rois, (2, 2)), {}),
    (ops.deform_conv2d, (image, offsets, weight), {}),
]
