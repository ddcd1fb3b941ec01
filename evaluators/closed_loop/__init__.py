"""The F1TENTH car in closed loop: track, LiDAR, dynamics, controller and deviation."""
