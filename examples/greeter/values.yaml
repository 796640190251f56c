# The text of the page.
greeting: Hello
replicas: 1
# Any image that has BusyBox.
image: busybox:1.37
