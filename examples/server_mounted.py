"""Mount streamqa in another app. The demo is then at http://127.0.0.1:8000/speech/

uvicorn examples.server_mounted:app
"""

import os

from fastapi import FastAPI

from streamqa.server.app import create_app
from streamqa.server.limits import Limits

app = FastAPI()
app.mount("/speech", create_app(token=os.environ.get("STREAMQA_TOKEN"), limits=Limits(streams=4)))


@app.get("/")
def get_home_page() -> str:
    return "the host app's routes are unaffected"
