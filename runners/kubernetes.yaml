# A runner of Actions Runner Controller, set up with the files in kubernetes/. It takes the cells that run as pods.
labels: [hotfire]
kubernetes: true
