"""Words that stand in for what a model or its wire format cannot express."""

from landlordd.agent.prompts.tools import image_left_out

FAILED_CALL_START = "[The call failed.] "
IMAGES_OF_CALL = "The images below are part of the result of the tool call "
IMAGE_LEFT_OUT = image_left_out("this model cannot read images")
