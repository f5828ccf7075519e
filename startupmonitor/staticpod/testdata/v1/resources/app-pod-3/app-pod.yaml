{
  "apiVersion": "v1",
  "kind": "Pod",
  "metadata": {
    "labels": {
      "revision": "3"
    },
    "name": "app"
  },
  "spec": {
    "containers": [
      {
        "image": "image-3",
        "name": "app"
      }
    ]
  }
}
